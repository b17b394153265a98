"""Reading scores: their scale, their classes, and one-pass summaries of any number of them."""
