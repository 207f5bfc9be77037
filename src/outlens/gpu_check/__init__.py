"""One command that checks a GPU against the CPU and times it. It needs no data, network or medical reader."""
