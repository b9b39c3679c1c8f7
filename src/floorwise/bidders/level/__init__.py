"""The price level of each auction, as its features tell it."""
