"""R's formulas: from their text to the model matrix that R would build. No part of one is ever run as code."""
