"""Images, texts, tables and labels, as users keep them."""
