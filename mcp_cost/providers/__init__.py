"""Who prices a request: usage shapes, model names and prices."""
