"""Well-known models, with the blob names that Caffe2 gives them."""
