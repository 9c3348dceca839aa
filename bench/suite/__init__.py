"""The rows of `./dev bench`, and what runs them."""
