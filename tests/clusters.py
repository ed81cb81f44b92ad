"""The shape of the graph that most tests share."""

COLOURS = ("red", "green", "blue", "yellow", "purple", "orange", "black", "cyan")
FILLERS = ("small", "large", "old", "young", "round", "flat", "rare", "plain")
MEMBERS = 8
