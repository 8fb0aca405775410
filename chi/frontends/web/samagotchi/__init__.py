"""samagotchi's HTTP shapes and event streams. It only subscribes; `app.py` alone imports it."""
