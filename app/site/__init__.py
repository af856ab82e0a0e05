"""Plain pages for people with a spreadsheet and no JSON. They are a client of the API, and nothing more."""
