#include <fmt/core.h>

#include "scan/render/render.hpp"

namespace ironctl::scan {

// Nothing of the input goes into it. textLength keeps the words inside their boxes in any font.
std::string render_badge(int score) {
  constexpr size_t kLabelWidth = 84;
  constexpr size_t kPadding = 7;
  const std::string message = score_text(score);
  const size_t text_width = message.size() * 7 - 4;
  const size_t width = kLabelWidth + text_width + 2 * kPadding;
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="20" viewBox="0 0 {0} 20" role="img" aria-label="containment: {1}">
  <title>containment: {1}</title>
  <rect width="{0}" height="20" rx="3" fill="{2}"/>
  <path d="M3 0H{3}V20H3a3 3 0 0 1-3-3V3a3 3 0 0 1 3-3z" fill="#444b53"/>
  <g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">
    <text x="{4}" y="14" textLength="{5}">containment</text>
    <text x="{6}" y="14" textLength="{7}">{1}</text>
  </g>
</svg>
)",
      width, message, band_of(score).colour, kLabelWidth, kPadding, kLabelWidth - 2 * kPadding,
      kLabelWidth + kPadding, text_width);
}

std::string render_badge_markdown(int score, const std::optional<std::string>& svg_path) {
  const std::string address =
      svg_path ? escape_for_uri(*svg_path)
               : fmt::format("https://img.shields.io/badge/containment-{}%2F100%20{}-{}", score,
                             band_of(score).letter, band_of(score).colour.substr(1));
  return fmt::format("![containment: {}]({})\n", score_text(score), address);
}

}  // namespace ironctl::scan
