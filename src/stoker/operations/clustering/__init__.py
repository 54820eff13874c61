"""What a user of Senlin's API can ask for. A change is only submitted, and a worker does it."""
