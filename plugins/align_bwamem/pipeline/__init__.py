"""`bench align`: takes a stream of reads through all stages. Start reading at launch.py."""
