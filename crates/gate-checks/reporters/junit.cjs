// Formats JUnit XML for the reporters of Mocha and Node.
'use strict';

const OUTCOME_ELEMENTS = { passed: '', skipped: '<skipped/>', failed: '<failure/>' };

function escapeText(text) {
  return String(text).replace(/[\0-\x1f]/g, ' ').replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
}

exports.formatCase = (file, titles, outcome) =>
  `<testcase classname="${escapeText(file)}" name="${escapeText(titles.join(' > '))}">${OUTCOME_ELEMENTS[outcome]}</testcase>\n`;

/** Formats a suite that failed as a whole. */
exports.formatFailedSuite = (file, titles) =>
  `<testsuite name="${escapeText(`${file}::${titles.join(' > ')}`)}"><error/></testsuite>\n`;

exports.formatReport = (elements) => `<testsuites>\n${elements.join('')}</testsuites>\n`;
