// The PDF report. pdf_report.py writes content.json and the image files.
#let data = json("content.json")
#let grey = rgb("#566070")
#let rule-colour = rgb("#c9ced6")
#let outcome-colours = (
  accept: rgb("#1f7a4d"), clear: rgb("#1f7a4d"),
  reject: rgb("#c2410c"), flagged: rgb("#c2410c"),
  review: rgb("#8a5a12"), inconclusive: rgb("#8a5a12"),
)
#let outcome-colour = outcome-colours.at(data.outcome, default: grey)

// Lets an unbroken string, such as a path, wrap. A SHA-256 stays on one line.
#let wrap-text(value, max-length: 65) = {
  show regex("[!-~]{" + str(max-length) + ",}"): match => match.text.clusters().map(box).join()
  value
}
#let format-note(body) = text(size: 7.5pt, fill: grey, body)
#let shorten-text(value) = {
  let characters = value.clusters()
  if characters.len() > 40 { characters.slice(0, 40).join() + "…" } else { value }
}

#set document(title: "Inspection report: " + data.part, keywords: data.software)
#set text(font: "DejaVu Sans", size: 8.5pt, hyphenate: false, ligatures: false)
#set page(
  paper: "a4",
  margin: (x: 15mm, top: 16mm, bottom: 19mm),
  footer: context format-note(grid(
    columns: (1fr, auto),
    [#data.software · #shorten-text(data.part)],
    [Page #counter(page).display() of #counter(page).final().first()],
  )),
)
#show heading: item => block(
  width: 100%, above: 15pt, below: 7pt, inset: (bottom: 4pt), sticky: true,
  stroke: (bottom: 0.5pt + rule-colour), text(size: 10.5pt, item.body),
)

#let draw-fields(fields) = grid(
  columns: (46mm, 1fr), column-gutter: 3mm, row-gutter: 5.5pt,
  ..fields.map(((name, value)) => (text(fill: grey, name), wrap-text(value))).flatten(),
)

#let draw-table(part) = {
  set text(size: 7pt)
  let total = calc.max(part.widths.sum(), 70)
  block(breakable: part.rows.len() > 12, table(
    columns: part.widths.map(width => width / total * 100%),
    align: (x, y) => (if part.numeric.at(x) { right } else { left }) + if y == 0 { bottom } else { top },
    inset: (x: 3.5pt, y: 3.5pt),
    stroke: (x, y) => (bottom: 0.5pt + if y == 0 { grey } else { rule-colour }),
    table.header(..part.headings.map(strong)),
    ..part.rows.flatten().map(cell => table.cell(breakable: false, wrap-text(cell, max-length: 25))),
  ))
}

#let draw-colour-bar(bar) = {
  set text(size: 7pt, fill: grey)
  let last = bar.ticks.len() - 1
  stack(
    spacing: 3pt,
    image(data.colour_bar, width: 100%, height: 2.2mm, fit: "stretch"),
    grid(
      columns: (1fr, ..(2fr,) * (last - 1), 1fr),
      align: (x, y) => if x == 0 { left } else if x == last { right } else { center },
      ..bar.ticks,
    ),
    align(center, bar.caption),
  )
}

#let draw-image(file, max-height) = layout(size => {
  let full-width = image(file, width: size.width)
  if measure(full-width).height > max-height { image(file, height: max-height) } else { full-width }
})

#text(size: 17pt, weight: "bold")[Inspection report]
#v(1mm)
#draw-fields(data.identification)
#v(1mm)
#block(width: 100%, inset: 8pt, fill: outcome-colour.lighten(93%), stroke: (left: 3pt + outcome-colour), {
  if data.disposition != none {
    par(text(size: 13pt, weight: "bold", fill: outcome-colour, upper(data.disposition)))
    par(data.rule)
  }
  par(text(weight: "bold", wrap-text(data.headline)) + if data.subtitle != "" { " · " + data.subtitle })
  if data.disposition == none { format-note[No acceptance criteria were applied.] }
})

#if data.overview != none {
  block(breakable: false, width: 100%, align(center, {
    draw-image(data.overview.file, 125mm)
    if data.overview.bar != none { block(width: 90mm, above: 4pt, draw-colour-bar(data.overview.bar)) }
  }))
}

#if data.warnings != () {
  heading[Warnings]
  list(..data.warnings.map(wrap-text))
}

#for section in data.tables {
  heading(section.title)
  if section.note != "" { block(sticky: section.parts != (), format-note(section.note)) }
  for part in section.parts { draw-table(part) }
}

#for section in data.figures {
  heading(section.title)
  grid(columns: (1fr,) * if section.items.len() > 4 { 3 } else { 2 }, gutter: 5mm, ..section.items.map(item => block(breakable: false, {
    set block(spacing: 4pt)
    if item.title != "" { block(strong(item.title)) }
    align(center, draw-image(item.file, 80mm))
    if item.bar != none { draw-colour-bar(item.bar) }
    if item.note != "" { block(format-note(item.note)) }
  })))
}

#for (title, fields) in data.fields {
  heading(title)
  draw-fields(fields)
}

#block(breakable: false, above: 15pt, {
  heading[Signatures]
  table(
    columns: (auto, 3fr, 2fr, 3fr, 1.6fr),
    rows: (auto, 12mm),
    align: horizon,
    stroke: 0.5pt + grey,
    ..([], [Name], [Qualification], [Signature], [Date]).map(format-note),
    [Inspected by], shorten-text(data.operator), [], [], [],
    [Approved by], [], [], [], [],
  )
  format-note[The results apply to the examined area and the stated detection limit. This report claims conformity with no standard.]
})
