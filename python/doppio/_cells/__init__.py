"""The classes behind rnn_cell."""
