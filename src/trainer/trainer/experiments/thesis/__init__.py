"""The experiments of Dailey's thesis: Spread, Tag, and Tag with obstacles that come and go."""
