// The worker needs the size of a large value, and whether it has changed, but not the value.

export const bytes = (text) => new TextEncoder().encode(text ?? '').length

// A copy with no string, list or object longer than `most`, and no picture or document.
// `lost.bytes` counts the text that was left out.
export function clip(value, most, lost = { bytes: 0 }) {
  if (typeof value === 'string') {
    if (value.length <= most) return value
    lost.bytes += bytes(value.slice(most))
    return `${value.slice(0, most)}…${checksum(value)}`
  }
  if (!value || typeof value !== 'object') return value
  if (Array.isArray(value)) return value.slice(0, most).map((item) => clip(item, most, lost))
  if (typeof value.source?.data === 'string')
    return { type: value.type, checksum: checksum(value.source.data) }
  const entries = Object.entries(value).slice(0, most)
  return Object.fromEntries(entries.map(([key, item]) => [key, clip(item, most, lost)]))
}

function checksum(text) {
  let sum = 0
  for (let at = 0; at < text.length; at++) sum = (Math.imul(sum, 31) + text.charCodeAt(at)) | 0
  return sum
}
