"""Search, edit and inventory across many repositories, without running anything in them."""
