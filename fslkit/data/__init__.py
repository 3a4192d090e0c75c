"""From files to episodes: reading pictures, class folders, dataset cards, splits and sampling."""
