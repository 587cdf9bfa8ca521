"""What turns the chapters into a site, a PDF and a course. Not part of the package."""
