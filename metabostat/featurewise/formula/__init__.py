"""R's formulas, from their text to R's model matrix. No part of one is ever run as code."""
