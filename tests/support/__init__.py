"""What the tests share: clouds to run on, parts of templates, and ways to make a mess."""
