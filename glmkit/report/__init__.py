"""Text, tables and pictures of results. This layer renders; it never computes."""
