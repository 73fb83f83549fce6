from glmkit.engine.tweedie_responses import Responses

__all__ = ["Responses"]
