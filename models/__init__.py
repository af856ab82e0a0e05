"""The statistics. Arrays come in and frozen records go out; nothing here knows HTTP or SQL."""
