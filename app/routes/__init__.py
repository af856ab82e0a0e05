"""The HTTP interface. Handlers are thin: they check, hand over and answer."""
