"""Relation extraction: a text model's scores for pairs of entities, fused with the graph's."""
