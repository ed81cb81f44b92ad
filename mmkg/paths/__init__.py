"""The paths between entities, the rules that they make, and the evidence that those give."""
