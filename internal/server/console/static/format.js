// Words durations, times and counts.

// seconds reads the wire's durations, such as "1.5s". An absent one is zero.
export const seconds = duration => parseFloat(duration ?? '0');

export function span(length) {
  if (length <= -0.00005) return `−${span(-length)}`;
  if (length < 0.00995) return `${+(length * 1000).toFixed(1)}ms`;
  if (length < 0.9995) return `${Math.round(length * 1000)}ms`;
  if (length < 59.95) return `${+length.toFixed(1)}s`;
  const whole = Math.round(length);
  const parts = [[whole / 86400, 'd'], [whole / 3600 % 24, 'h'], [whole / 60 % 60, 'm'], [whole % 60, 's']];
  const first = parts.findIndex(([n]) => n >= 1);
  return parts.slice(first, first + 2).filter(([n]) => n >= 1).map(([n, unit]) => Math.floor(n) + unit).join(' ');
}

export const duration = wire => (wire ? span(seconds(wire)) : '–');

export function moment(time) {
  const t = new Date(time);
  const two = n => String(n).padStart(2, '0');
  return `${t.getFullYear()}-${two(t.getMonth() + 1)}-${two(t.getDate())} ${t.toTimeString().slice(0, 8)}`;
}

export const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;

export const count = (n, noun) => `${Number(n).toLocaleString('en')} ${noun}${Number(n) === 1 ? '' : 's'}`;
