"""The analyses that users call, and their results. Composes the layers below and holds no maths."""
