// Renders `reportHtml` at two widths in both colour schemes, and writes the layout metrics to the DOM.

function computeLuminance(colour) {
  const linearizeChannel = (byte) => (byte / 255 <= 0.04045 ? byte / 255 / 12.92 : ((byte / 255 + 0.055) / 1.055) ** 2.4);
  const [red, green, blue] = colour.match(/[\d.]+/g).map(Number).map(linearizeChannel);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

function computeBackgroundLuminance(element) {
  const colour = getComputedStyle(element).backgroundColor;
  return colour === "rgba(0, 0, 0, 0)" ? computeBackgroundLuminance(element.parentElement) : computeLuminance(colour);
}

// Returns the WCAG 2 contrast ratio between the text and the background of `element`.
function computeContrastRatio(element) {
  const luminances = [computeLuminance(getComputedStyle(element).color), computeBackgroundLuminance(element)];
  return (Math.max(...luminances) + 0.05) / (Math.min(...luminances) + 0.05);
}

function measureViewport({ contentDocument: frameDocument, width, style }) {
  frameDocument.querySelectorAll("details").forEach((details) => (details.open = true));
  const root = frameDocument.documentElement;
  const getBoundingBoxes = (selector) => [...frameDocument.querySelectorAll(selector)].map((element) => element.getBoundingClientRect());
  const hasText = (element) => [...element.childNodes].some((node) => node.nodeName === "#text" && node.data.trim());
  const textElements = [...frameDocument.querySelectorAll("body *:not(title)")].filter(hasText);
  return {
    name: `${style.colorScheme} at ${width}`,
    isDark: computeBackgroundLuminance(root) < 0.1,
    overflowPixels: Math.max(root.scrollWidth - root.clientWidth, ...getBoundingBoxes("body *").map((box) => -box.left)),
    minContrast: Math.min(...textElements.map(computeContrastRatio)),
    minFontSize: Math.min(...textElements.map((element) => parseFloat(getComputedStyle(element).fontSize))),
    activeElementCount: frameDocument.querySelectorAll("script, link, iframe, form, [src], [href], [onerror]").length,
    requestCount: frameDocument.defaultView.performance.getEntriesByType("resource").length,
    chartPoints: getBoundingBoxes("figure:first-child circle").map((box) => [box.x + box.width / 2, box.y + box.height / 2]),
    text: frameDocument.body.innerText,
  };
}

const iframes = ["light", "dark"].flatMap((scheme) =>
  [1100, 320].map((width) => {
    const iframe = Object.assign(document.createElement("iframe"), { width, height: 800, srcdoc: reportHtml });
    // Inside an iframe, `prefers-color-scheme` follows the `color-scheme` of the iframe element.
    iframe.style.colorScheme = scheme;
    return document.body.appendChild(iframe);
  }),
);
onload = () => {
  const bytes = new TextEncoder().encode(JSON.stringify(iframes.map(measureViewport)));
  document.body.textContent = `MEASURED ${bytes.join(",")} `;
};
