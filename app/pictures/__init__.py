"""Pictures, as SVG and PNG. Matplotlib is imported only by the children that draw."""
