"""Compositional action recognition without the object shortcut: RCORE in JAX."""
