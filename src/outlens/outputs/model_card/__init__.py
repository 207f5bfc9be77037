"""The page in a model's folder that says what the model is, and how far to trust it."""

from outlens.outputs.model_card.card import CardPictures, write_model_card

__all__ = ["CardPictures", "write_model_card"]
