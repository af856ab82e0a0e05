"""A FastAPI route that only parses a prediction's body: the most that any service on it could do."""

from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()


class Body(BaseModel):
    rows: list[dict[str, float]]


@app.post("/predict")
async def predict(body: Body):
    return {"n": len(body.rows)}
