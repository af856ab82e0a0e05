"""R's model formulas: parsed into a tree, expanded into terms, and never run as code."""
