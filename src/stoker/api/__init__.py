"""The three REST APIs, and the signed URLs: parse, authorise, call, shape."""
