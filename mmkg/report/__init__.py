"""One HTML file about one model or several, which opens offline."""
