"""The review page, and the decisions that it stores."""
