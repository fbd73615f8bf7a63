"""The throughput chart of docs/performance.md."""

from pathlib import Path

_PANEL_WIDTH, _ROW, _NAMES, _BARS = 430, 18, 185, 185


def write_chart(path: Path, rates: dict[str, dict[str, float]]) -> None:
    height = _ROW * (max(map(len, rates.values())) + 2)
    shapes = []
    for number, (workload, servers) in enumerate(rates.items()):
        left, top = 10 + number % 2 * _PANEL_WIDTH, 22 + number // 2 * height
        shapes.append(f'<text x="{left}" y="{top}" font-weight="bold">{workload}: requests a second on one core</text>')
        for row, (name, rate) in enumerate(sorted(servers.items(), key=lambda each: -each[1]), start=1):
            y, length = top + row * _ROW, _BARS * rate / max(servers.values())
            colour = "#2563eb" if name.startswith("cnnserve") else "#a8b1c1"
            shapes += [
                f'<text x="{left}" y="{y}">{name}</text>',
                f'<rect x="{left + _NAMES}" y="{y - 11}" width="{length:.0f}" height="13" fill="{colour}"/>',
                f'<text x="{left + _NAMES + length + 5:.0f}" y="{y}">{rate:,.{0 if rate >= 100 else 1}f}</text>',
            ]
    size = f'viewBox="0 0 {2 * _PANEL_WIDTH + 10} {height * ((len(rates) + 1) // 2) + 10}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    path.write_text("\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"]))
