// The texts of the page that are under 4.5:1 against what is behind them, or that spill out of their cell.
() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const known = new Map(); // Reading the canvas is slow, and most texts share their colours.
  function luminance(layers) {
    const key = layers.join();
    if (!known.has(key)) known.set(key, paint(layers));
    return known.get(key);
  }
  function paint(layers) {
    for (const colour of layers) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => (byte <= 10 ? byte / 3294.6 : ((byte / 255 + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  }
  const behind = (element) => (element ? [...behind(element.parentElement), getComputedStyle(element).backgroundColor] : []);
  return [...document.body.querySelectorAll(":not(svg *, option, noscript, :disabled)")].filter((element) => {
    if (![...element.childNodes].some((child) => child.nodeType === Node.TEXT_NODE) || !element.checkVisibility()) return false;
    const [ground, ink] = [behind(element), [...behind(element), getComputedStyle(element).color]].map(luminance);
    const spills = element.matches("td, th, .visit b") && element.scrollWidth > element.clientWidth + 1;
    return spills || Math.max(ground / ink, ink / ground) < 4.5;
  }).map((element) => `${element.className || element.tagName}: ${element.textContent.slice(0, 40)}`);
}
