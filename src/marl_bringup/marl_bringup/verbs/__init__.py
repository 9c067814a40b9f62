"""One file for each verb of `marl`: its options, and a call into the API."""
