"""The service's messages name the fields of its requests. Here they become the command's flags."""

import re

_FLAGS = {
    "censoring.rounded.unit": "--rounded",
    "censoring": "--event",
    "event_value": "--event COLUMN=VALUE",
    "family": "--family",
    "families": "--family",
    "formula": "FORMULA",
    "criterion": "--criterion",
    "folds": "--folds",
    "quantities": "--quantity",
    "side": "--side",
    "fits": "--cause",
} | {name: f"--{name}" for name in ("form", "cure", "threshold", "fixed", "given", "remaining", "by", "keep")}
_PHRASES = {
    '"censoring": {"type": "rounded", "unit": 1}': "--rounded 1",
    '"zero": "~ 1"': "--zero '~ 1'",
    '"rivals": false': "--no-rivals",
}
_FIELD_WITH_JSON = re.compile(r'"(\w+)": (\{[^{}]*\}|"[^"]*"|[\w.]+)')
_INVALID_FIELD = re.compile(r"(?:^|(?<=\. ))([a-z_]+)([\w.]*): ")


def in_flags(message: str, path: str = "", code: str = "") -> str:
    """`path` is that of the request, and `code` that of its error."""
    if path == "/v1/datasets":
        return message + "\nGive a reading option as --read NAME=VALUE." * ("option" in message)
    flags = _FLAGS | ({"level": "--level"} if path.endswith(("/predict", "/total", "-risks")) else {})
    for phrase, flag in _PHRASES.items():
        message = message.replace(phrase, flag)
    message = _FIELD_WITH_JSON.sub(r"--set \1='\2'", message)
    message = re.sub(r"`(\w+)`", lambda found: flags.get(found[1], found[0]), message)
    message = re.sub(r"\b([Ss])end --", lambda found: f"{'A' if found[1] == 'S' else 'a'}dd --", message)
    if code != "invalid_request":
        return message
    return _INVALID_FIELD.sub(
        lambda found: f"{flags.get(found[1] + found[2]) or flags.get(found[1]) or f'--set {found[1]}{found[2]}'}: ",
        message,
    )
