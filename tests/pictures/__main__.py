"""Redraws the pictures in docs/images."""

from tests.pictures import browser, drawing, notebook, terminal

for picture in (drawing, terminal, notebook, browser):
    picture.main()
