"""A report in a real browser."""

PHONE, LAPTOP = {"width": 360, "height": 740}, {"width": 1280, "height": 800}


def opened(chromium, html):
    """The page on a phone, having checked that it fits one with everything unfolded."""
    page = chromium.new_page(viewport=PHONE)
    page.set_content(html)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    # A plot that is shrunk to fit has text too small to read.
    dots_per_inch = "all => all.map(image => image.width / image.naturalWidth * 160)"
    assert all(dots > 72 for dots in page.locator("img").evaluate_all(dots_per_inch))
    page.set_content(html)
    return page
