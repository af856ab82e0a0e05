"""FastAPI ignores a query parameter that a route lacks. A filter that is ignored would list everything."""

from fastapi import Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Header

from models.core.records import Refusal, listing, quoted


async def refuse_unknown_parameters(request: Request) -> None:
    if request.query_params:
        fields = get_flat_params(request.scope["route"].dependant)
        path_names = request.path_params.keys()
        known = [
            each.alias for each in fields if each.alias not in path_names and not isinstance(each.field_info, Header)
        ]
        if unknown := [name for name in request.query_params if name not in known]:
            raise Refusal(
                "invalid_request",
                f"There is no query parameter {quoted(unknown[0])}. This route takes {listing(known, 20) or 'none'}.",
            )
