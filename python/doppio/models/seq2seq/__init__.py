"""The parts of a translation model: an LSTM encoder, a decoder with attention, beam search."""
