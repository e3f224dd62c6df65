"""Who prices a request. Each provider has one folder: its model names, and its usage shapes."""
