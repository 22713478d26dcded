"""How far answers agree, with each other and with a truth."""
