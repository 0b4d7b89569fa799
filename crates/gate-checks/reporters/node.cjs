// A reporter for `node --test`. Unlike Node's own, it names the file of each test.
'use strict';
const path = require('node:path');
const { fileURLToPath } = require('node:url');
const { formatCase, formatFailedSuite, formatReport } = require('./junit.cjs');

module.exports = async function* reportEvents(events) {
  const [elements, openTitles] = [[], []];
  for await (const { type, data } of events) {
    if (type === 'test:start') openTitles[data.nesting] = data.name;
    if (type !== 'test:pass' && type !== 'test:fail') continue;
    const file = data.file?.startsWith('file:') ? fileURLToPath(data.file) : (data.file ?? '');
    const titles = [...openTitles.slice(0, data.nesting), data.name];
    const isSkipped = [data.skip, data.todo].some((flag) => flag !== undefined && flag !== false);
    const outcome = isSkipped ? 'skipped' : type === 'test:pass' ? 'passed' : 'failed';
    if (data.nesting === 0 && path.resolve(data.name) === file) {
      elements.push(formatCase('', [file], outcome));
    } else if (data.details.type !== 'suite' || isSkipped) {
      elements.push(formatCase(file, titles, outcome));
    } else if (outcome === 'failed' && data.details.error.failureType !== 'subtestsFailed') {
      elements.push(formatFailedSuite(file, titles));
    }
  }
  yield formatReport(elements);
};
