"""Find the pictures in a folder, and read a file or an array. `images.Reader` is the way in."""
