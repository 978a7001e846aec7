"""The checks of a variant: `gate` judges every answer, and `audit` makes a few more calls."""
