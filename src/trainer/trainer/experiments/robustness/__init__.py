"""How the rescue rate falls with faults, loss and delay."""
