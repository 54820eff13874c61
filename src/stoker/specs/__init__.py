"""The languages of clusters: profiles and policies. It is pure."""
